"""Programs that time one build of Kiln from the inside, each in a process of its own."""
