# The programs as a user meets them. NumPy is the independent reader and writer of .npy files.

# The example executor under another name, with a cache, a target and flaws on demand.
sound_executor = static_library(
  'sound_executor',
  example_executor_source,
  c_args: '-Dkvm_executor_entry=sound_executor_entry',
  dependencies: kvmrt,
  pic: true,
)
flawed_executor = shared_module('flawed', 'flawed.c', link_with: sound_executor, dependencies: [kvmrt, libm])

foreach name : [
  'arguments',
  'bad_input',
  'cache',
  'compare',
  'emit',
  'greedy',
  'kasm',
  'limits',
  'npy',
  'options',
  'outputs',
  'png',
  'progress',
  'reports',
  'stopping',
]
  test(
    'cli_' + name,
    python,
    args: ['-B', files('test_' + name + '.py')],
    env: {
      'KVM': kvm_program.full_path(),
      'KASM': kasm_program.full_path(),
      'KVM_FLAWED_EXECUTOR': flawed_executor.full_path(),
      'KVM_SANITIZERS': get_option('b_sanitize'),
      'KVM_VERSION': meson.project_version(),
    },
    depends: [kvm_program, kasm_program, flawed_executor],
    suite: name in ['reports', 'stopping'] ? ['cli', 'threads'] : 'cli',
    timeout: 300,
  )
endforeach
