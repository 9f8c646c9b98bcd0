# A wheel holds the library inside its extension. Any other installation shares its own libkvmrt.
if is_wheel
  linking = {
    'dependencies': [python_headers, kvmrt_static, libm],
    'link_args': cc.get_supported_link_arguments('-Wl,--exclude-libs,ALL'),
  }
else
  way_to_library = run_command(
    python_for_package, '-c', 'import os, sys; print(os.path.relpath(*sys.argv[1:]))',
    get_option('prefix') / get_option('libdir'), get_option('prefix') / package_folder,
    check: true,
  ).stdout().strip()
  linking = {'dependencies': [python_headers, kvmrt, libm], 'install_rpath': '$ORIGIN' / way_to_library}
endif

python_package += [
  python_for_package.extension_module(
    '_core',
    python_sources,
    include_directories: include_directories('../../..'),
    implicit_include_directories: false,
    link_depends: glsl_modules + native_programs,
    install: true,
    install_dir: package_folder,
    kwargs: linking,
  ),
]

# The copies make the package whole in the build folder too.
package_files = [
  '__init__.py',
  '_array.py',
  '_builtin.py',
  '_checking.py',
  '_commands.py',
  '_comparison.py',
  '_core.pyi',
  '_cuda.py',
  '_detours.py',
  '_doubts.py',
  '_errors.py',
  '_following.py',
  '_gradcheck.py',
  '_habits.py',
  '_host.py',
  '_kernel.py',
  '_module.py',
  '_names.py',
  '_numpy.py',
  '_origin.py',
  '_sharing.py',
  '_source.py',
  '_timeline.py',
  '_tape.py',
  '_type_names.py',
  '_types.py',
  '_vm.py',
  '_weak.py',
  'py.typed',
  'torch.py',
]
foreach name : package_files
  install_data(name, install_dir: package_folder, install_tag: 'python-runtime')
  python_package += import('fs').copyfile(name)
endforeach
subdir('_translator')
alias_target('python', python_package)
