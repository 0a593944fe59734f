fs = import('fs')
report_page = configure_file(
  input: 'page.h.in',
  output: 'report_page.h',
  configuration: {
    'PAGE': fs.read('page.html').replace('{{style}}', fs.read('style.css')).replace(
      '{{script}}',
      fs.read('elements.js') + fs.read('graph.js') + fs.read('arena.js') + fs.read('tables.js'),
    ),
  },
)
report_page_dep = declare_dependency(include_directories: '.')
