api_options = {
  'include_directories': include_directories('../..'),
  'dependencies': [check, kvmrt, libuv, libm],
}
api_fixture = static_library('api_fixture', 'fixture.c', 'mock.c', example_executor_source, kwargs: api_options)

# Each is test_NAME.c, with its suites. Those in `threads` also run under the thread sanitizer.
api_tests = {
  'allocation': ['api'],
  'cache': ['api', 'threads'],
  'checks': ['api', 'threads'],
  'devices': ['api', 'threads'],
  'host': ['api', 'threads'],
  'misuse': ['api'],
  'modules': ['api'],
  'progress': ['api', 'threads'],
  'property': ['api', 'threads'],
  'scheduler': ['api', 'threads'],
  'sums': ['api', 'threads'],
  'tape': ['api', 'threads'],
}
foreach name, suites : api_tests
  program = executable('test_' + name, 'test_' + name + '.c', link_with: api_fixture, kwargs: api_options)
  test(name, program, suite: suites, env: {'CK_DEFAULT_TIMEOUT': '120'}, timeout: 600)
endforeach

if not meson.is_cross_build()
  sanitizers = get_option('b_sanitize') == 'none' ? [] : ['-fsanitize=' + get_option('b_sanitize')]
  test(
    'installed',
    python,
    args: ['-B', files('test_installed.py')],
    env: {'KVM_BUILD_ROOT': meson.project_build_root(), 'KVM_CC': ' '.join(cc.cmd_array() + sanitizers)},
    depends: [kvmrt_lib, kvmrt_static_lib, kasm_program, kvm_program, python_package],
    suite: 'api',
    timeout: 300,
  )
endif
