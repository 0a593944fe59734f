// What a config.json says about a decoder, in terms that suit every family.
#pragma once

#include <kiln/abi/program.h>

#include <string>
#include <vector>

namespace kiln::parsers::checkpoint {

struct Layer {
    /// The tokens that attention sees; 0 for all.
    int64_t window;
    /// Of the rotary embedding, in radians for each position.
    std::vector<float> frequencies;
};

struct Architecture {
    int64_t vocabulary;
    int64_t width;
    int64_t innerWidth;
    int64_t heads;
    int64_t keyHeads;
    int64_t headWidth;
    int64_t context;
    std::vector<Layer> layers;
    double epsilon;
    double attentionScale;
    double embeddingScale = 1;
    /// A norm's gain is this plus its weight.
    float gainOffset = 0;
    /// Else it is SiLU.
    bool gatesWithGeluTanh;
    bool tiesEmbeddings;
    bool hasQkvBias = false;
    bool hasOutputBias = false;
    bool hasMlpBias = false;
    /// Queries and keys are normalised, a head at a time.
    bool normalizesHeads = false;
    /// So is what attention and the MLP add to the residual.
    bool normalizesResults = false;
};

Architecture readArchitecture(std::string const& folder);

} // namespace kiln::parsers::checkpoint
