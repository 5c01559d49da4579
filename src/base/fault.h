/*
 * Named points at which a test can crash or freeze the process. CALVE_FAULT=name[:count[:stop]] acts the count-th
 * time (the first by default) that the point is reached: with SIGKILL, or with SIGSTOP after ":stop".
 */
#pragma once

void fault_point(const char *name);
