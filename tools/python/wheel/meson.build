# A wheel takes nothing from the system but the C library. What can be linked statically is, and the rest is copied in.

add_project_link_arguments('-s', '-static-libgcc', language: 'c')
if get_option('glsl').allowed()
  add_project_link_arguments('-s', '-static-libgcc', language: 'cpp')
endif

# Debian's static libuv and xxHash are not built for shared objects, and LLVM's packages bring only the shared zstd.
# Each copy gets a name of its own, so that no other package in the process takes it for a newer one.
libraries = {'libuv': [1, libuv], 'libxxhash': [0, xxhash]} + (get_option('llvm').allowed() ? {'libzstd': [1]} : {})
copies = {'libzstd': []}
foreach name, library : libraries
  file = '@0@.so.@1@'.format(name, library[0])
  if library.length() > 1
    original = library[1].get_variable(pkgconfig: 'libdir') / file
  else
    original = run_command(cc.cmd_array(), '-print-file-name=' + file, check: true).stdout().strip()
    if not import('fs').is_file(original)
      continue
    endif
  endif
  soname = file.replace('.so.', '-kvmrt.so.')
  configure_file(
    input: original,
    output: soname,
    command: [patchelf, '--set-soname', soname, '--output', '@OUTPUT@', '@INPUT@'],
    install_dir: package_folder / 'helpers',
    install_tag: 'runtime',
  )
  copies += {name: [meson.current_build_dir() / soname, '-Wl,-rpath,$ORIGIN/helpers:$ORIGIN']}
endforeach
libuv = declare_dependency(dependencies: libuv.partial_dependency(compile_args: true), link_args: copies['libuv'])
xxhash = declare_dependency(dependencies: xxhash.partial_dependency(compile_args: true), link_args: copies['libxxhash'])

# The terms of what is inside, where the system has them.
foreach package : [
  'glslang-dev', 'libpng-dev', 'libshaderc-dev', 'libuv1', 'libxxhash-dev', 'libzstd1', 'llvm-19-dev', 'spirv-tools', 'zlib1g',
]
  terms = '/usr/share/doc' / package / 'copyright'
  if import('fs').is_file(terms)
    configure_file(input: terms, output: package + '.txt', copy: true, install_dir: package_folder / 'licenses')
  endif
endforeach
