"""What is kept between calls: outcomes, spent confidence and confirmed values."""
