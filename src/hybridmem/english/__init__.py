"""What hybridmem assumes about the language: its words, its sentences, and how a change is said."""
