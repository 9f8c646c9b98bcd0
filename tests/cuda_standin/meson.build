# A libcuda.so.1 that interprets PTX, for tests alone. It is built without sanitizers, which would slow every
# kernel and keep Python from loading it.
cuda_standin = shared_library(
  'cuda',
  'base.c', 'garbage.c',
  'driver/calls.c', 'driver/devices.c', 'driver/memory.c', 'driver/modules.c', 'driver/streams.c',
  'machine/access.c', 'machine/convert.c', 'machine/floating.c', 'machine/integer.c', 'machine/launch.c',
  'machine/regions.c', 'machine/thread.c', 'machine/together.c',
  'ptx/forms.c', 'ptx/operands.c', 'ptx/parse.c', 'ptx/symbols.c', 'ptx/tokens.c',
  soversion: '1',
  include_directories: include_directories('../..'),
  implicit_include_directories: false,
  gnu_symbol_visibility: 'hidden',
  # It may export more than the executor declares.
  c_args: cc.get_supported_arguments('-Wno-missing-prototypes', '-frounding-math'),
  dependencies: [libm, threads],
  override_options: ['b_sanitize=none', 'optimization=2'],
)

# The environment of a test that runs on the stand-in, and fails if it refuses anything or finds a leak.
cuda_standin_environment = {'LD_LIBRARY_PATH': meson.current_build_dir(), 'CUDA_STANDIN_STRICT': '1'}

foreach name : ['compiled', 'driver', 'instructions', 'refusals']
  test(
    'stand-in ' + name,
    python,
    args: ['-B', files('checks/test_' + name + '.py')],
    env: {'STANDIN_LIBRARY': cuda_standin.full_path()},
    depends: cuda_standin,
    suite: 'standin',
    timeout: 120,
  )
endforeach
