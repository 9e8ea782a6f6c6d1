"""The community of Pettigrew and Weisberg's section 6: flip, update, pool, score."""
