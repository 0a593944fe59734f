onednn_dep = cpp.find_library('dnnl', has_headers: 'dnnl.hpp', required: get_option('onednn'))

if onednn_dep.found()
  onednn_plugin = shared_module(
    'onednn',
    files('primitive.cpp', 'quantized.cpp', 'tactics.cpp'),
    dependencies: [cpu_support_dep, onednn_dep],
    kwargs: plugin_kwargs,
    install_dir: plugin_folder / 'cpu',
  )
  plugins += [[onednn_plugin, 'cpu']]
endif
