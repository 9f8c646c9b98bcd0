# What CMake's find_package(kvmrt) reads. It finds the prefix from its own place.
cmake_folder = get_option('libdir') / 'cmake/kvmrt'
steps_to_prefix = []
foreach step : cmake_folder.split('/')
  steps_to_prefix += '..'
endforeach

cmake_values = {'VERSION': meson.project_version(), 'POINTER_SIZE': cc.sizeof('void *')}
foreach name : ['bindir', 'includedir', 'libdir']
  prefix = import('fs').is_absolute(cmake_folder) ? get_option('prefix') : '${_kvmrt_here}' / '/'.join(steps_to_prefix)
  cmake_values += {name.to_upper(): prefix / get_option(name)}
endforeach

foreach name : ['kvmrtConfig.cmake', 'kvmrtConfigVersion.cmake']
  configure_file(input: name + '.in', output: name, configuration: cmake_values, install_dir: cmake_folder)
endforeach
