# Each is test_NAME.c, with what it needs beside Check.
unit_tests = {
  'assembler_errors': assembler,
  'assembler_listing': assembler,
  'assembler_numbers': assembler,
  'assembler_sources': assembler,
  'cost': assembler,
  'format': [assembler, exec_cpu],
  'key': assembler,
  'math': dependency('mpfr', required: get_option('tests'), disabler: true),
  'passes': assembler,
  'quota': declare_dependency(sources: files('../../vm/support/quota.c')),
  'specialise': [assembler, exec_cpu],
}

# Check's own time-out is too short under the sanitizers; Meson's stays.
unit_environment = {'CK_DEFAULT_TIMEOUT': '0', 'KVM_SOURCE_ROOT': meson.project_source_root()}

foreach name, needs : unit_tests
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: [check, bytecode, needs])
  test(name, program, suite: 'unit', env: unit_environment, timeout: 300)
endforeach

test(
  'new opcode',
  python,
  args: ['-B', files('test_new_opcode.py')],
  env: unit_environment + {'KVM_BUILD_ROOT': meson.project_build_root()},
  suite: 'unit',
  timeout: 300,
)
