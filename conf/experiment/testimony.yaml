# The primer's report of 100 foreseen tosses, heard by listeners with every pair of priors.
model: testimony
prior: 1e-12..0.9:x1.25
unreliable: 1e-12..0.1:x1.25
