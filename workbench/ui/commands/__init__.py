"""What each menu offers, and what its commands do. Each menu's file lists its commands."""
