"""The election of the primer's section 9."""
