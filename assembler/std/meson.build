# The library is compiled in, so it is found from any prefix. The installed copy is only for reading.
std_sources = files('common.kasm', 'histogram.kasm', 'reduce.kasm', 'scan.kasm', 'sort.kasm', 'linalg.kasm')
std_texts = custom_target(
  'std_texts',
  input: ['embed.py', std_sources],
  output: 'std_texts.c',
  command: [find_program('python3'), '-B', '@INPUT0@', '@OUTPUT@', std_sources],
)
if not is_wheel
  install_data(std_sources, install_dir: get_option('datadir') / 'doc/kvmrt/std', install_tag: 'doc')
endif
