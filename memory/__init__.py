"""What is kept: journals, file versions, notes, lessons and ratings."""
