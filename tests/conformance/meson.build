test(
  'runner and model',
  python,
  args: ['-B', '-m', 'unittest', 'conformance.test_runner', 'conformance.test_model'],
  env: {'KVM_TEST_SAMPLE': '1'},
  workdir: tests_folder,
  suite: 'conformance',
)

written_cases = custom_target(
  'written_cases',
  output: 'written',
  command: [python, '-B', '-m', 'conformance.writers', '@OUTPUT@'],
  env: {'PYTHONPATH': tests_folder},
  depend_files: files(
    'model/edges.py', 'model/elementary.py', 'model/group.py', 'model/scalar.py', 'model/text.py',
    'model/types.py', 'writers/__main__.py', 'writers/atomics.py', 'writers/flow.py', 'writers/groups.py',
    'writers/launches.py', 'writers/memory.py', 'writers/operations.py', 'writers/printing.py',
    'writers/script.py', 'writers/traps.py', 'writers/vectors.py', 'model/expressions.py', 'writers/expressions.py',
  ),
  build_by_default: false,
)
all_cases = [meson.current_source_dir(), written_cases.full_path()]

test(
  'every opcode has a case',
  python,
  args: ['-B', '-m', 'conformance.coverage', meson.project_source_root() / 'bytecode/include/kvmrt/ops.def', all_cases],
  depends: written_cases,
  workdir: tests_folder,
  suite: 'conformance',
)

if not is_variable('kvm_program')
  subdir_done()
endif

# name: [environment, the runner's options]
conformance_runs = {
  'cpu avx512': [{'KVM_CPU_ISA': 'avx512'}, ['--heavy', 'never']],
  'cpu avx2': [{'KVM_CPU_ISA': 'avx2', 'KVM_TEST_SAMPLE': '1'}, ['--heavy', 'never']],
  'cpu generic through kasm': [
    {'KVM_CPU_ISA': 'generic'},
    ['--heavy', 'never', '--require-device', '--kasm', kasm_program.full_path()],
  ],
  'cpu without passes': [{'KVM_SKIP_PASSES': 'all'}, ['--heavy', 'never', '--require-device']],
  'cpu heavy': [{}, ['--heavy', 'only', '--require-device', '--timeout', '600']],
}
foreach name, run : conformance_runs
  test(
    name,
    python,
    args: [
      '-B', '-m', 'conformance', all_cases, '--examples', meson.project_source_root() / 'examples',
      '--kvm', kvm_program.full_path(), run[1],
    ],
    env: run[0],
    depends: [written_cases, kvm_program, kasm_program],
    workdir: tests_folder,
    suite: '--require-device' in run[1] ? 'conformance' : ['conformance', 'hardware'],
    timeout: 1200,
  )
endforeach
