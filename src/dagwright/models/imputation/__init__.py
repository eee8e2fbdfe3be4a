"""Multiple imputation, by data augmentation in one joint model."""
