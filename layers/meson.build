subdir('rewrites')
