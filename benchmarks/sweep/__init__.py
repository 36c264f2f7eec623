"""Every public call and command, timed as a multiple of the plain fit."""
