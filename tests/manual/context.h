// What the manual's C code takes for granted.
#pragma once

#include <stdio.h>

extern float values[6];
extern float results[2];
