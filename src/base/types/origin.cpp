#include "base/types/origin.hpp"

namespace fusile {

constinit thread_local const Origin* current_origin = nullptr;
constinit thread_local CallSite latest_site;

}  // namespace fusile
