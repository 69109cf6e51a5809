#include <fusile/version.hpp>

namespace fusile {

std::string_view version() { return FUSILE_VERSION; }

}  // namespace fusile
