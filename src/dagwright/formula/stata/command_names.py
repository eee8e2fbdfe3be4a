"""The Stata commands that a do-file's reader does not interpret, by what they can do to the data."""

from dagwright.formula.stata.syntax import index_abbreviations

READ_ONLY_COMMANDS = index_abbreviations(
    # Session and files
    "set vers|ion log cmdlog cd pwd mkdir rmdir erase rm copy dir ls type shell winexec ssc net which adopath sysdir "
    "cls more pause timer sleep macro ma file filefilter unzipfile zipfile translate discard query about help h "
    "findit search br|owse conf|irm ass|ert isid compress sort so gsort la|bel note|s form|at numlabel mat|rix "
    "ret|urn eret|urn sret|urn post postfile postclose postutil export outsheet outfile putexcel putdocx putpdf "
    "svydescribe constraint ieboilstart datasignature mkmat matlist numlist "
    # Description and tests
    "di|splay d|escribe ds l|ist su|mmarize cou|nt codebook ins|pect tab1 tab2 tabi table tabstat tabdisp fre "
    "misstable mdesc cor|relate pwcorr spearman ttest ttesti prtest sdtest ranksum signrank ksmirnov bitest oneway "
    "mean proportion total ratio ci centile _pctile unique distinct lookfor xtsum xtdes|cribe xttab cc cci cs csi "
    "mcc mcci sktest swilk dfuller pperron corrgram xtunitroot iebaltab balancetable orth_out sutex tabout alpha "
    "power sampsi tsreport "
    "st sts stsum stdes|cribe stptime strate stci stir stmh stphplot stcurve stcoxkm stphtest "
    "pwmean dunntest kwallis tetrachoric polychoric mcartest collin misum beep "
    "factor pca rotate screeplot fsum labmask loadingplot scoreplot factortest kap kappa icc loneway ktau median "
    "signtest symmetry tabodds mhodds ameans stem lv sfrancia robvar esize pcorr canon cii roctab roccomp dfgls kpss "
    "wntestq wntestb r2o varsoc vecrank xtcd xtcd2 xtcsd xtserial xttest2 xttest3 xttrans xtcointtest rddensity "
    "ineqdeco ineqdec0 sumdist groups mvpatterns missingplot mvtest hotelling univar summtab baselinetable "
    "labelbook fvexpand gdistinct gtop gisid hashsort "
    # Post-estimation and tables
    "est|imates eststo _eststo estadd estpost esttab estout outreg outreg2 regsave xml_tab etable dtable collect "
    "te|st testparm testnl lincom lincomest nlcom margins mfx contrast pwcompare estat hausman lrtest suest "
    "hettest ovtest vif linktest fitstat listcoef lroc boottest weakivtest tebalance teoverlap mimrgns xttest0 "
    "estfe texsave mtable mchange mlincom mtest brant prchange prvalue prtab omodel lstat lsens imtest collintest "
    "xtoverid overid ivendog ivhettest rivtest weakiv dwstat bgodfrey psacalc pstest pbalchk xlincom frmttable "
    "outtable mat2txt listtex listtab dataout logout latabstat corrtex esttab2 "
    # Graphs
    "gr|aph tw|oway sc|atter line hist|ogram kdensity lowess lpoly tsline xtline coefplot marginsplot binscatter "
    "binsreg cmogram rdplot grstyle grc1leg grc1leg2 colorpalette qnorm rvfplot avplot ac pac cibar catplot "
    "event_plot spmap maptile sepscatter marhis heatplot eclplot "
    "binscatter2 scatterfit lpolyci dotplot stripplot vioplot violinplot distplot pnorm qqplot quantile rvpplot "
    "avplots lvr2plot cprplot acprplot xcorr psgraph combomarginsplot addplot gr_edit palette hexplot grmap"
)
OTHER_MODEL_COMMANDS = index_abbreviations(
    "streg stcrreg heckman heckprobit biprobit sureg reg3 mvreg sem gsem gmm nl truncreg intreg zip "
    "zinb ivtobit ivpoisson xttobit xtnbreg xtabond xtabond2 "
    "xtdpdsys sqreg ivqte arima var rdrobust rd synth csdid did_imputation did_multiplegt did2s xtfeis "
    "didregress xtdidregress psmatch2 nnmatch etregress reg2hdfe acreg lasso ivlasso anova oaxaca khb "
    "x_ols ols_spatial_HAC bacondecomp"
)
LOADING_COMMANDS = index_abbreviations("u|se sysuse webuse import insheet infile infix bcuse usespss clear odbc")
IMPORT_OPTIONS = index_abbreviations(
    "clear replace nol|abel first|row sh|eet delim|iters varn|ames enc|oding case c|omma t|ab n|ames double asdouble "
    "asfloat bindq|uotes stripq|uotes maxquotedrows numericc|ols stringc|ols all|string"
)
"""The options of `LOADING_COMMANDS` that select no rows."""
DATA_NEUTRAL_PREFIXES = (
    *("by", "bysort", "xi", "eststo", "_eststo", "estpost", "svy", "bootstrap", "bs", "bstrap", "jackknife", "jknife"),
    *("version", "permute", "ritest", "stepwise", "sw", "nestreg", "bayes", "frame", "collect", "fmm"),
)
APPENDING_COMMANDS = ("append", "fillin", "tsfill", "tsappend", "insobs", "input", "reshape", "stack", "xpose")
