"""Which figures may be published, so that no sum or difference of them gives away the pay of a few people."""
