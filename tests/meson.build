tests_folder = meson.current_source_dir()

if get_option('fuzzers')
  python = find_program('python3')
  subdir('fuzz')
  subdir_done()
endif

check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

# One interpreter runs every test. A distribution's NumPy is for the distribution's Python, which need not be the one
# on PATH.
python = disabler()
foreach name : ['python3', '/usr/bin/python3']
  candidate = find_program(name, required: false)
  if candidate.found() and run_command(candidate, '-c', 'import numpy', check: false).returncode() == 0
    python = candidate
    break
  endif
endforeach
if is_disabler(python)
  assert(not get_option('tests').enabled(), 'the tests need Python 3 with NumPy')
  warning('no Python 3 with NumPy: the tests are left out')
  subdir_done()
endif

# A part that was not built would take its tests with it, so with -Dtests=enabled only its own option may leave it out.
foreach option, is_built : {
  'cuda': has_cuda,
  'glsl': glsl_modules.length() > 0,
  'llvm': native_programs.length() > 0 or not wants_llvm.allowed(),
  'mpi': mpi.found(),
  'python': has_python,
  'vulkan': has_vulkan,
}
  assert(
    is_built or get_option(option).disabled() or not get_option('tests').enabled(),
    'the tests need what the option @0@ builds: -D@0@=enabled says what is missing, -D@0@=disabled goes without'.format(option),
  )
endforeach

# No test may touch the user's own cache, and only those that ask for a Vulkan driver find one.
# Only --suite starts `thorough`, the longer runs, and `newer`, those on a newer lavapipe.
# In CI only the suite `hardware` may skip.
add_test_setup(
  'default',
  env: {'KVM_CACHE_DIR': meson.current_build_dir() / 'cache', 'VK_ICD_FILENAMES': '/dev/null'},
  exclude_suites: ['thorough', 'newer'],
  is_default: true,
)

subdir('cuda_standin')
subdir('unit')
subdir('api')
subdir('conformance')
subdir('generator')
subdir('check')
subdir('gpu_model')
subdir('cli')
subdir('native')
subdir('vulkan')
subdir('vulkan_standin')
subdir('shaders')
subdir('fuzz')
subdir('cuda')
subdir('bundle')
subdir('expressions')
subdir('examples')
subdir('python')
subdir('sums')
subdir('derivatives')
subdir('manual')
