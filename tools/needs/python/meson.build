# Chooses the Python to build the package for, and the package's folder, which a wheel's other parts need early.

# A distribution's NumPy is for the distribution's Python, which need not be the one on PATH.
wants_python = is_wheel or get_option('python').enabled()
seeks_python = wants_python or (get_option('python').auto() and not meson.is_subproject())
has_python = false
foreach name : seeks_python ? ['python3', '/usr/bin/python3'] : []
  candidate = import('python').find_installation(name, modules: is_wheel ? [] : ['numpy'], required: false)
  if candidate.found() and candidate.language_version().version_compare('>= 3.10')
    python_headers = candidate.dependency(include_type: 'system', required: false)
    if python_headers.found() and import('fs').is_file(candidate.get_variable('INCLUDEPY') / 'Python.h')
      has_python = true
      python_for_package = candidate
      package_folder = candidate.get_install_dir(pure: false) / 'kvmrt'
      break
    endif
  endif
endforeach

# Meson 1.0 gives Debian's Python a folder in /usr/local where it does not look.
if has_python and not is_wheel and get_option('python.platlibdir') == ''
  searched = run_command(python_for_package, '-c', 'import site; print(*site.getsitepackages(), sep=":")', check: true)
  foreach folder : searched.stdout().strip().split(':')
    if folder.startswith(get_option('prefix') / 'lib')
      package_folder = folder / 'kvmrt'
      break
    endif
  endforeach
endif
