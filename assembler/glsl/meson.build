# Debian 12's shared libshaderc neither links nor loads, so the static libraries come first.
glsl_modules = []
glsl_option = get_option('glsl')
if not add_languages('cpp', native: false, required: glsl_option)
  subdir_done()
endif
shaderc = []
foreach name : ['shaderc_combined', 'glslang', 'spirv', 'SPIRV-Tools']
  shaderc += dependency(name, required: glsl_option)
  if not shaderc[-1].found()
    subdir_done()
  endif
endforeach
if is_wheel
  shaderc += meson.get_compiler('cpp').find_library('stdc++', static: true, required: false)
endif

glsl_modules += shared_module(
  'kvmrt-glsl',
  'module.c',
  name_prefix: '',
  include_directories: private_includes,
  gnu_symbol_visibility: 'hidden',
  dependencies: [shaderc, threads],
  link_language: 'cpp',
  link_args: cc.get_supported_link_arguments('-Wl,--exclude-libs,ALL'),
  install: true,
  install_dir: plugin_folder,
)
