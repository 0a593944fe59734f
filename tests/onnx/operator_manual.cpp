// Prints docs/operators.md from the parsers' tables.
#include "parsers/formats.h"

#include <cstdio>

using namespace kiln::parsers;

namespace {

constexpr char const* kIntroduction = R"(# Operators

Generated from the tables in `parsers/`. To renew it: `ninja -C build && cp build/tests/onnx/operators.md docs/`.

A node of another operator is refused, unless [a plugin supplies it](models.md#custom-nodes). So is a
node with an attribute that is not listed. "Known at build" is explained under [Inputs](models.md#inputs).
Caffe's attributes are the fields of a layer's `*_param` message. UFF's `order<i>` is entry i of `inputs_orders`.
)";

constexpr char const* kPluginNodes =
    "TensorRT, ModelOpt and mmdeploy write these. They are read in any domain, unless a plugin supplies them.\n\n";

std::string section(Dialect const& dialect, char const* introduction = "") {
    std::map<std::string, std::string> rows;
    std::string plain;
    for (Rules const table : dialect.tables) {
        for (Rule const& rule : table) {
            std::string& row = rows[std::string(rule.type)];
            if (!row.empty()) {
                kiln::fail(dialect.name, " has two rules for ", std::string(rule.type));
            }
            row.append("| ")
                .append(rule.type)
                .append(" | ")
                .append(rule.attributes)
                .append(" | ")
                .append(rule.limits) += " |\n";
        }
    }
    std::string table = "| Operator | Attributes | Limits |\n|---|---|---|\n";
    for (auto const& [type, row] : rows) {
        if (row.ends_with("|  |  |\n")) {
            plain += (plain.empty() ? "" : ", ") + type;
        } else {
            table += row;
        }
    }
    return kiln::text("\n## ", dialect.name, "\n\n", introduction, "With no attributes and no limits: ", plain, ".\n\n",
                      table);
}

} // namespace

int main() {
    Dialect const pluginNodes{.name = "ONNX nodes for TensorRT's plugins", .tables = {onnx::dialect().pluginNodes}};
    std::fputs((kIntroduction + section(onnx::dialect()) + section(pluginNodes, kPluginNodes) +
                section(caffe::dialect()) + section(uff::dialect()))
                   .c_str(),
               stdout);
}
