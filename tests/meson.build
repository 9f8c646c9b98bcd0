check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

subdir('unit')
subdir('api')
subdir('conformance')
subdir('generator')
subdir('cli')
