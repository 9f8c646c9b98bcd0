if get_option('fuzzers')
  subdir('fuzz')
  subdir_done()
endif

check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

# No test may touch the user's own cache, and only those that ask for a Vulkan driver find one.
# The suite `thorough` holds the longer runs, which only --suite starts.
add_test_setup(
  'default',
  env: {'KVM_CACHE_DIR': meson.current_build_dir() / 'cache', 'VK_ICD_FILENAMES': '/dev/null'},
  exclude_suites: 'thorough',
  is_default: true,
)

subdir('cuda_standin')
subdir('unit')
subdir('api')
subdir('conformance')
subdir('generator')
subdir('gpu_model')
subdir('cli')
subdir('native')
subdir('vulkan')
subdir('shaders')
subdir('fuzz')
subdir('cuda')
subdir('examples')
subdir('python')
subdir('manual')
