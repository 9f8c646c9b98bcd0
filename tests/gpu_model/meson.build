gpu_model = shared_module(
  'model',
  'executor.c',
  'machine.c',
  'rules.c',
  name_prefix: '',
  dependencies: bytecode,
  gnu_symbol_visibility: 'hidden',
)
