"""What each menu offers, and what its commands do. One file to a menu."""
