// The tables of Caffe's layers. Their attributes are the fields of a layer's *_param message.
#pragma once

#include "parsers/common/rules.h"

namespace kiln::parsers::caffe {

Rules detectionRules();
Rules windowRules();

/// The layer's bias, which is its second blob. Null when the field `bias_term` says that it has none.
inline Value biasOf(Call const& call) { return call.flag("bias_term", true) ? flatten(call, call.weight(1)) : Value(); }

} // namespace kiln::parsers::caffe
