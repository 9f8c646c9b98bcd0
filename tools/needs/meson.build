# Looks for all that the build needs, so that one message can name every package that is missing.

if not add_languages('c', native: false, required: false)
  error('kvmrt needs a C compiler. On Debian or Ubuntu: apt-get install gcc libc6-dev')
endif
cc = meson.get_compiler('c')

probe = {'required': false, 'allow_fallback': true}
libuv = dependency('libuv', version: '>= 1.44', kwargs: probe)
xxhash = dependency('libxxhash', version: '>= 0.8', kwargs: probe)
libpng = dependency('libpng', version: '>= 1.6', static: is_wheel, kwargs: probe)

# [Debian's package, whether it is there, the option that needs it]
needs = [
  ['pkg-config', libuv.found() or find_program('pkg-config', 'pkgconf', required: false).found(), ''],
  ['libuv1-dev', libuv.found(), ''],
  ['libxxhash-dev', xxhash.found(), ''],
  ['libpng-dev', libpng.found(), ''],
  ['spirv-headers', cc.has_header('spirv/unified1/spirv.h'), ''],
]
if is_wheel
  patchelf = find_program('patchelf', required: false)
  needs += [['patchelf', patchelf.found(), '']]
endif
if get_option('llvm').allowed() and host_machine.cpu_family() == 'x86_64' and host_machine.system() == 'linux'
  found = find_program('llvm-config-19', 'llvm-config', version: ['>= 19', '< 20'], required: false)
  headers = found.found() ? run_command(found, '--includedir', check: true).stdout().strip() : ''
  needs += [['llvm-19-dev', found.found() and import('fs').is_file(headers / 'llvm-c/Core.h'), 'llvm']]
endif
if get_option('vulkan').allowed()
  needs += [['libvulkan-dev', cc.has_header('vulkan/vulkan_core.h'), 'vulkan']]
endif
if get_option('glsl').allowed()
  needs += [['g++', add_languages('cpp', native: false, required: false), 'glsl']]
  foreach package, name : {'libshaderc-dev': 'shaderc_combined', 'glslang-dev': 'glslang', 'spirv-tools': 'SPIRV-Tools'}
    needs += [[package, dependency(name, required: false).found(), 'glsl']]
  endforeach
endif

subdir('python')
if wants_python
  needs += [['python3-dev', has_python, '']] + (is_wheel ? [] : [['python3-numpy', has_python, '']])
endif

# pip shows no warning, so a wheel leaves a part out only if it is told to.
missing = []
ways_out = []
is_fatal = false
foreach need : needs
  if not need[1]
    missing += need[0]
    is_fatal = is_fatal or is_wheel or need[2] == '' or get_option(need[2]).enabled()
    way_out = (is_wheel ? '--config-settings=setup-args=-D@0@=disabled' : '-D@0@=disabled').format(need[2])
    ways_out += need[2] == '' or way_out in ways_out ? [] : way_out
  endif
endforeach

advice = 'On Debian or Ubuntu: apt-get install ' + ' '.join(missing)
if ways_out.length() > 0
  advice += '\nThese options go without the parts that need some of them: ' + ' '.join(ways_out)
endif
if is_fatal
  error('packages are missing. ' + advice)
elif missing.length() > 0
  warning('parts of kvmrt are left out for want of packages. ' + advice)
endif
