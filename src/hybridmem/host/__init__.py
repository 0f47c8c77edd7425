"""What every layer needs of the machine: its files, its downloads, its hardware, and a way to report progress."""
