from .clustering import ClusterWithOutliers as ClusterWithOutliers
from .clustering import ClusterWithOutliersPerKey as ClusterWithOutliersPerKey
from .fleet import LearnPerKey as LearnPerKey
from .fleet import Prediction as Prediction
