// The plugins that come with TensorRT, as recipes of built-in ops.
#pragma once

#include <kiln/sdk/graph.h>

#include <string_view>

namespace kiln::lowering {

struct StockSettings;

struct StockField {
    char const* name;
    /// Int32 or float32.
    Type type;
    /// Empty for one that must be given.
    Reals initial;
};

struct StockRecipe {
    char const* name;
    int32_t outputs;
    Values (*add)(StockSettings const& plugin, Graph const& graph, Values const& inputs);
    std::vector<StockField> fields;
};

std::vector<StockRecipe> const& stockRecipes();

struct StockSettings {
    StockRecipe const& recipe;
    /// A list of numbers for each of the recipe's fields.
    std::vector<Reals> fields;

    Values addTo(Graph const& graph, Values const& inputs) const;
    Reals const& reals(std::string_view field) const;
    double real(std::string_view field) const { return reals(field).at(0); }
    int64_t integer(std::string_view field) const { return static_cast<int64_t>(real(field)); }
};

} // namespace kiln::lowering
