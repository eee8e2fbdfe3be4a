"""The bibliography, keyed by in-text citation."""

from dagwright.present.document import Code, Document, Figure

REFERENCES = {
    "Aalen and Johansen 1978": "Aalen, O. O. and Johansen, S. (1978). An empirical transition matrix for "
    "non-homogeneous Markov chains based on censored observations. Scandinavian Journal of Statistics 5(3): 141–150.",
    "Abadie and Imbens 2006": "Abadie, A. and Imbens, G. W. (2006). Large sample properties of "
    "matching estimators for average treatment effects. Econometrica 74(1): 235–267.",
    "Anderson and Rubin 1949": "Anderson, T. W. and Rubin, H. (1949). Estimation of the parameters of a single "
    "equation in a complete system of stochastic equations. Annals of Mathematical Statistics 20(1): 46–63.",
    "Angrist et al. 1996": "Angrist, J. D., Imbens, G. W. and Rubin, D. B. (1996). Identification of causal effects "
    "using instrumental variables. Journal of the American Statistical Association 91(434): 444–455.",
    "Austin 2009": "Austin, P. C. (2009). Balance diagnostics for comparing the distribution of baseline covariates "
    "between treatment groups in propensity-score matched samples. Statistics in Medicine 28(25): 3083–3107.",
    "Bang and Robins 2005": "Bang, H. and Robins, J. M. (2005). Doubly robust estimation in missing data and causal "
    "inference models. Biometrics 61(4): 962–973.",
    "Binder 1983": "Binder, D. A. (1983). On the variances of asymptotically normal estimators from complex "
    "surveys. International Statistical Review 51(3): 279–292.",
    "Breslow and Day 1980": "Breslow, N. E. and Day, N. E. (1980). Statistical Methods in Cancer Research, Volume I: "
    "The Analysis of Case-Control Studies. Lyon: International Agency for Research on Cancer.",
    "Callaway and Sant'Anna 2021": "Callaway, B. and Sant'Anna, P. H. C. (2021). Difference-in-differences with "
    "multiple time periods. Journal of Econometrics 225(2): 200–230.",
    "Calonico et al. 2014": "Calonico, S., Cattaneo, M. D. and Titiunik, R. (2014). Robust nonparametric confidence "
    "intervals for regression-discontinuity designs. Econometrica 82(6): 2295–2326.",
    "Barnard and Rubin 1999": "Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple "
    "imputation. Biometrika 86(4): 948–955.",
    "Bartlett et al. 2015": "Bartlett, J. W., Seaman, S. R., White, I. R. and Carpenter, J. R. (2015). Multiple "
    "imputation of covariates by fully conditional specification: accommodating the substantive model. Statistical "
    "Methods in Medical Research 24(4): 462–487.",
    "Chernozhukov et al. 2018": "Chernozhukov, V., Chetverikov, D., Demirer, M., Duflo, E., "
    "Hansen, C., Newey, W. and Robins, J. (2018). Double/debiased machine learning for treatment "
    "and structural parameters. The Econometrics Journal 21(1): C1–C68.",
    "Chernozhukov et al. 2022": "Chernozhukov, V., Cinelli, C., Newey, W., Sharma, A. and Syrgkanis, V. (2022). Long "
    "story short: omitted variable bias in causal machine learning. NBER Working Paper 30302.",
    "Cinelli and Hazlett 2020": "Cinelli, C. and Hazlett, C. (2020). Making sense of sensitivity: extending omitted "
    "variable bias. Journal of the Royal Statistical Society, Series B 82(1): 39–67.",
    "Cox 1972": "Cox, D. R. (1972). Regression models and life-tables. Journal of the Royal Statistical Society, "
    "Series B 34(2): 187–220.",
    "Grambsch and Therneau 1994": "Grambsch, P. M. and Therneau, T. M. (1994). Proportional hazards tests and "
    "diagnostics based on weighted residuals. Biometrika 81(3): 515–526.",
    "Conley and Taber 2011": "Conley, T. G. and Taber, C. R. (2011). Inference with “difference in differences” with a "
    "small number of policy changes. Review of Economics and Statistics 93(1): 113–125.",
    "Cinelli and Hazlett 2025": "Cinelli, C. and Hazlett, C. (2025). An omitted variable bias framework for "
    "sensitivity analysis of instrumental variables. Biometrika 112(2): asaf004.",
    "Hahn et al. 2001": "Hahn, J., Todd, P. and van der Klaauw, W. (2001). Identification and estimation of "
    "treatment effects with a regression-discontinuity design. Econometrica 69(1): 201–209.",
    "Henckel et al. 2022": "Henckel, L., Perković, E. and Maathuis, M. H. (2022). Graphical "
    "criteria for efficient total effect estimation via adjustment in causal linear models. "
    "Journal of the Royal Statistical Society, Series B 84(2): 579–599.",
    "Hernán and Robins 2020": "Hernán, M. A. and Robins, J. M. (2020). Causal Inference: What If. "
    "Boca Raton: Chapman & Hall/CRC.",
    "Holm 1979": "Holm, S. (1979). A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics 6(2): 65–70.",
    "Horvitz and Thompson 1952": "Horvitz, D. G. and Thompson, D. J. (1952). A generalization of sampling without "
    "replacement from a finite universe. Journal of the American Statistical Association 47(260): 663–685.",
    "Knaus and Pfleiderer 2026": "Knaus, M. C. and Pfleiderer, H. (2026). Causal graphs for conditional parallel "
    "trends. arXiv:2604.12818.",
    "Jackson et al. 2014": "Jackson, D., White, I. R., Seaman, S., Evans, H., Baisley, K. and Carpenter, J. (2014). "
    "Relaxing the independent censoring assumption in the Cox proportional hazards model using multiple imputation. "
    "Statistics in Medicine 33(27): 4681–4694.",
    "Kolesár 2013": "Kolesár, M. (2013). Estimation in an instrumental variables model with treatment effect "
    "heterogeneity. Working paper, Princeton University.",
    "Manski 1990": "Manski, C. F. (1990). Nonparametric bounds on treatment effects. American "
    "Economic Review 80(2): 319–323.",
    "McCrary 2008": "McCrary, J. (2008). Manipulation of the running variable in the regression discontinuity "
    "design: a density test. Journal of Econometrics 142(2): 698–714.",
    "Mohan and Pearl 2021": "Mohan, K. and Pearl, J. (2021). Graphical models for processing missing data. Journal of "
    "the American Statistical Association 116(534): 1023–1037.",
    "Pearl 1995": "Pearl, J. (1995). Causal diagrams for empirical research. Biometrika 82(4): 669–688.",
    "Prentice and Pyke 1979": "Prentice, R. L. and Pyke, R. (1979). Logistic disease incidence "
    "models and case-control studies. Biometrika 66(3): 403–411.",
    "Rambachan and Roth 2023": "Rambachan, A. and Roth, J. (2023). A more credible approach to parallel trends. Review "
    "of Economic Studies 90(5): 2555–2591.",
    "Robins 1986": "Robins, J. (1986). A new approach to causal inference in mortality studies "
    "with a sustained exposure period: application to control of the healthy worker survivor "
    "effect. Mathematical Modelling 7(9–12): 1393–1512.",
    "Robins et al. 1994": "Robins, J. M., Rotnitzky, A. and Zhao, L. P. (1994). Estimation of regression coefficients "
    "when some regressors are not always observed. Journal of the American Statistical Association 89(427): 846–866.",
    "Robins et al. 2000": "Robins, J. M., Hernán, M. A. and Brumback, B. (2000). Marginal structural models and "
    "causal inference in epidemiology. Epidemiology 11(5): 550–560.",
    "Rotnitzky and Smucler 2020": "Rotnitzky, A. and Smucler, E. (2020). Efficient adjustment sets "
    "for population average causal treatment effect estimation in graphical models. Journal of "
    "Machine Learning Research 21(188): 1–86.",
    "Rubin and van der Laan 2007": "Rubin, D. and van der Laan, M. J. (2007). A doubly robust censoring unbiased "
    "transformation. The International Journal of Biostatistics 3(1): Article 4.",
    "Seaman and White 2013": "Seaman, S. R. and White, I. R. (2013). Review of inverse probability weighting for "
    "dealing with missing data. Statistical Methods in Medical Research 22(3): 278–295.",
    "Shpitser and Pearl 2008": "Shpitser, I. and Pearl, J. (2008). Complete identification "
    "methods for the causal hierarchy. Journal of Machine Learning Research 9: 1941–1979.",
    "Shpitser et al. 2010": "Shpitser, I., VanderWeele, T. and Robins, J. M. (2010). On the "
    "validity of covariate adjustment for estimating causal effects. Proceedings of the 26th "
    "Conference on Uncertainty in Artificial Intelligence: 527–536.",
    "Stefanski and Boos 2002": "Stefanski, L. A. and Boos, D. D. (2002). The calculus of "
    "M-estimation. The American Statistician 56(1): 29–38.",
    "Tennant et al. 2021": "Tennant, P. W. G., Murray, E. J., Arnold, K. F., et al. (2021). Use of "
    "directed acyclic graphs (DAGs) to identify confounders in applied health research: review "
    "and recommendations. International Journal of Epidemiology 50(2): 620–632.",
    "VanderWeele and Ding 2017": "VanderWeele, T. J. and Ding, P. (2017). Sensitivity analysis in "
    "observational research: introducing the E-value. Annals of Internal Medicine 167(4): 268–274.",
    "VanderWeele and Staudt 2011": "VanderWeele, T. J. and Staudt, N. (2011). Causal diagrams for "
    "empirical legal research: a methodology for identifying causation, avoiding bias and "
    "interpreting results. Law, Probability and Risk 10(4): 329–354.",
    "Wooldridge 2007": "Wooldridge, J. M. (2007). Inverse probability weighted estimation for general missing data "
    "problems. Journal of Econometrics 141(2): 1281–1301.",
}


def find_cited_references(document: Document) -> list[str]:
    """The entry of each work that is cited, as "Holm 1979" or as "Holm (1979)"."""
    text = "".join(str(part) for part in document if not isinstance(part, Figure | Code)).replace("(", "")
    return [entry for citation, entry in REFERENCES.items() if citation in text]
