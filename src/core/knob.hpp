#pragma once
#include <cstdlib>
namespace fusile { inline int knob(const char* name, int usual) { const char* x = std::getenv(name); return x ? std::atoi(x) : usual; } }
