"""The R functions that a script's reader does not interpret, by what they can do."""

READING_FUNCTIONS = (
    *("read.csv", "read.csv2", "read.table", "read.delim", "read.delim2", "read.dta", "read.dta13", "read.spss"),
    *("read.xlsx", "read.xls", "read.dbf", "read.fst", "read_csv", "read_csv2", "read_tsv", "read_delim", "read_table"),
    *("read_dta", "read_stata", "read_sav", "read_spss", "read_sas", "read_xpt", "read_excel", "read_xls", "read_xlsx"),
    *("read_rds", "readRDS", "read_feather", "read_parquet", "read_fst", "fread", "import", "vroom"),
)
LABEL_CONVERTING_FUNCTIONS = ("read.dta", "read.dta13", "read.spss")
READING_OPTIONS = (
    *(
        "file",
        "path",
        "input",
        "xlsxFile",
        "header",
        "sep",
        "delim",
        "dec",
        "quote",
        "sheet",
        "sheetIndex",
        "sheetName",
    ),
    *("encoding", "fileEncoding", "locale", "stringsAsFactors", "as.is", "check.names", "row.names", "to.data.frame"),
    *("show_col_types", "progress", "showProgress", "guess_max", "data.table", "escape_double", "trim_ws", "setclass"),
)
"""The arguments of `READING_FUNCTIONS` that select no rows and recode no values."""
WRITING_FUNCTIONS = (
    *("saveRDS", "write_rds", "write.csv", "write.csv2", "write_csv", "write.table", "write_tsv", "fwrite", "export"),
    *("write_dta", "write.dta", "write_xlsx", "write.xlsx", "write_parquet", "write_feather", "write_fst"),
)
IN_PLACE_FUNCTIONS = (
    "setnames",
    "set",
    "setattr",
    "setnafill",
    "setlevels",
    "list2env",
    "sys.source",
    "attachNamespace",
)
"""These change variables that are not the target of an assignment."""
DESCRIPTIVE_FUNCTIONS = (
    *("plot", "lines", "points", "boxplot", "barplot", "xyplot", "t.test", "wilcox.test", "kruskal.test", "var.test"),
    *("leveneTest", "aggregate", "xtabs", "dcast", "acast", "datasummary", "facet_grid", "facet_wrap", "case_when"),
    *("case_match", "model.matrix", "model.frame", "terms", "all.vars", "describeBy", "svyby", "svyttest", "emmeans"),
)
"""These take a two-sided formula, and fit no regression."""
