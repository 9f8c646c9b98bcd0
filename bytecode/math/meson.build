math_sources = files()
