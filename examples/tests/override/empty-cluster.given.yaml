# A bundle needs no subject, so nothing is given.
