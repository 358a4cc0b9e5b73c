"""Problems whose answers are known independently of svmopt."""
