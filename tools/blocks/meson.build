# What kvm and the Python package both need to take a shader's block. The first list is of tools/arrays.
block_array_sources = files('../arrays/array.c', '../arrays/python_text.c', '../arrays/scalars.c', '../arrays/text.c')
block_sources = files('block.c', 'copy.c', 'fit.c', 'records.c', 'text.c')
