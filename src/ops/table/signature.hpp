// Reads the signature that an op is registered with. ops/table/op.hpp has its form.

#pragma once

#include <fusile/dynamic.hpp>

namespace fusile::dynamic {

/// The types and the result are empty where the signature gives none.
OpDescription parse_signature(std::string_view signature);

}  // namespace fusile::dynamic
