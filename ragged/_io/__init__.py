"""Files and other libraries' data. Each format is imported only when it is needed."""
