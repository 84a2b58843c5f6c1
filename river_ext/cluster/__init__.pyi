from .kmeans import KMeansWithOutliers as KMeansWithOutliers
from .rolling import RollingKMeansWithOutliers as RollingKMeansWithOutliers
