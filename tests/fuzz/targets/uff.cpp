#include "tests/fuzz/target.h"

#include <kiln/sdk/parser.h>

void kiln::fuzz::read(std::string_view file) {
    ParseClient client;
    parseModel({.format = ModelFormat::kUff, .bytes = file, .client = &client}, *host().createGraph());
}
