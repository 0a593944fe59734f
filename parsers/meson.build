parsers_dep = sdk_dep
