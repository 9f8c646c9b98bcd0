if get_option('fuzzers')
  subdir('fuzz')
  subdir_done()
endif

check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

# No test may touch the user's own cache.
add_test_setup('default', env: {'KVM_CACHE_DIR': meson.current_build_dir() / 'cache'}, is_default: true)

subdir('cuda_standin')
subdir('unit')
subdir('api')
subdir('conformance')
subdir('generator')
subdir('gpu_model')
subdir('cli')
subdir('fuzz')
