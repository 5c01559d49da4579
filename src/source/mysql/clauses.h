/* Cuts ALTER TABLE and CREATE TABLE into clauses. The parser is past those words. */
#pragma once

#include "source/mysql/parser.h"

/* `ignores` stands for ALTER IGNORE TABLE. */
enum statement_kind clauses_read_alter(struct parser *self, bool ignores);
enum statement_kind clauses_read_create(struct parser *self);
